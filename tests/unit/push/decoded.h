#pragma once

#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "kheat/v1/otlp.pb.h"

namespace kheat {

template <typename Message>
Message gunzipped(const std::string& body) {
  google::protobuf::io::ArrayInputStream packed(body.data(), static_cast<int>(body.size()));
  google::protobuf::io::GzipInputStream plain(&packed);
  Message message;
  EXPECT_TRUE(message.ParseFromZeroCopyStream(&plain));
  return message;
}

using Labels = std::map<std::string, std::string>;

// Calls `visit` with each sample, and its attributes together with those of its resource.
template <typename Visit>
void for_each_sample(const otlp::Request& request, Visit visit) {
  const otlp::Dictionary& dictionary = request.dictionary();
  for (const otlp::ResourceProfiles& resource : request.resources()) {
    for (const otlp::Sample& sample : resource.scopes().at(0).profiles().at(0).samples()) {
      Labels labels;
      for (const auto& it : resource.resource().attributes()) labels[it.key()] = it.value().text();
      for (const int index : sample.attributes()) {
        const otlp::Attribute& it = dictionary.attributes().at(index);
        labels[dictionary.strings().at(it.key_text())] = it.value().text();
      }
      visit(sample, labels);
    }
  }
}

}  // namespace kheat
