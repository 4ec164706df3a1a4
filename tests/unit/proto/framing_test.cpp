#include "proto/framing.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace kheat {
namespace {

v1::Envelope chunk_of(std::string data) {
  v1::Envelope envelope;
  envelope.set_id(7);
  envelope.mutable_chunk()->set_data(std::move(data));
  return envelope;
}

TEST(Framing, LengthIsFourBytesBigEndian) {
  const v1::Envelope envelope = chunk_of(std::string(250, 'x'));
  ASSERT_EQ(envelope.ByteSizeLong(), 0x102U);
  EXPECT_EQ(encode_frame(envelope).substr(0, 4), std::string("\0\0\1\2", 4));
}

TEST(Framing, EnvelopesSurviveBeingCutAnywhere) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& sent) {
    std::string stream;
    for (const std::string& data : sent) stream += encode_frame(chunk_of(data));
    const auto step = *rc::gen::inRange<std::size_t>(1, 50);
    FrameReader reader;
    std::vector<std::string> received;
    for (std::size_t at = 0; at < stream.size(); at += step) {
      reader.feed(stream.substr(at, step));
      while (const auto envelope = reader.next()) received.push_back(envelope->chunk().data());
    }
    RC_ASSERT(received == sent);
    RC_ASSERT(reader.pending() == 0U);
  }));
}

TEST(Framing, OversizedLengthIsRefusedBeforeItsBytesCome) {
  FrameReader at_limit;
  at_limit.feed({"\0\x40\0\0", 4});
  EXPECT_FALSE(at_limit.next());
  FrameReader beyond;
  beyond.feed({"\0\x40\0\1", 4});
  EXPECT_THROW(beyond.next(), Error);
  EXPECT_THROW(encode_frame(chunk_of(std::string(kLargestFrame, 'x'))), Error);
}

TEST(Framing, BytesThatAreNoEnvelopeAreRefused) {
  FrameReader reader;
  reader.feed({"\0\0\0\2\xff\xff", 6});
  EXPECT_THROW(reader.next(), Error);
}

TEST(Framing, UsageErrorsStayUsageErrors) {
  EXPECT_THROW(throw_failure(failure_envelope(1, UsageError("a\xff", "b", "c")).failure()),
               UsageError);
  EXPECT_FALSE(failure_envelope(1, Error("a")).failure().usage());
}

}  // namespace
}  // namespace kheat
