#include "daemon/export/otlp.h"

#include <array>
#include <map>
#include <unordered_map>
#include <utility>

#include "common/version.h"
#include "daemon/base/hash.h"
#include "daemon/export/gzip_file.h"
#include "daemon/model/cgroup_paths.h"
#include "daemon/model/owner.h"
#include "kheat/v1/otlp.pb.h"

namespace kheat {
namespace {

// Names and values follow OpenTelemetry's semantic conventions, except those that start "kheat.".
using OtlpAttributes = std::vector<std::pair<std::string_view, std::string>>;

OtlpAttributes host_attributes(const Host& host) {
  const std::string& machine = host.architecture;
  return {{"host.name", host.name},
          {"host.arch", machine == "x86_64"    ? "amd64"
                        : machine == "aarch64" ? "arm64"
                                               : machine},
          {"os.type", "linux"},
          {"os.version", host.kernel}};
}

// Empty for a thread outside containers. Where kheat has found no name it shows a short id, which
// must not pass for a name here.
OtlpAttributes container_attributes(const Catalog& catalog, const Thread& thread) {
  const std::string& cgroup = catalog.labels[thread.cgroup];
  if (cgroup == kOtherName) return {{"container.name", cgroup}};
  const ContainerPlace place = place_of_cgroup(cgroup);
  std::string container = catalog.labels[thread.container];
  if (container.empty()) container = place.container;
  if (container == place.container && !place.container_id.empty()) container.clear();
  OtlpAttributes all{{"container.name", container},
                     {"container.id", place.container_id},
                     {"k8s.pod.uid", place.pod_id}};
  const std::string& pod = catalog.labels[thread.pod];
  if (const std::size_t slash = pod.find('/'); slash != std::string::npos) {
    all.insert(all.end(), {{"k8s.namespace.name", pod.substr(0, slash)},
                           {"k8s.pod.name", pod.substr(slash + 1)},
                           {"k8s.container.name", container}});
  }
  std::erase_if(all, [](const auto& attribute) { return attribute.second.empty(); });
  return all;
}

std::string_view frame_type_of(const Function& function, const Image& image) {
  switch (function.language) {
    case Language::native:
      return image.kernel ? "kernel" : "native";
    case Language::python:
      return "cpython";
    case Language::java:
      return "jvm";
    case Language::javascript:
      return "v8js";
  }
  return {};
}

// One of the dictionary's tables, which must start with an empty entry and should repeat none.
template <typename Entry>
class OtlpTable {
 public:
  explicit OtlpTable(google::protobuf::RepeatedPtrField<Entry>* entries) : entries_(entries) {
    index_of({});
  }

  int index_of(Entry entry) {
    const auto [found, added] = indexes_.try_emplace(bytes_of(entry), entries_->size());
    if (added) entries_->Add(std::move(entry));
    return found->second;
  }

 private:
  static std::string bytes_of(const std::string& text) { return text; }
  static std::string bytes_of(const google::protobuf::MessageLite& message) {
    return message.SerializeAsString();
  }

  google::protobuf::RepeatedPtrField<Entry>* entries_;
  std::unordered_map<std::string, int> indexes_;
};

class OtlpWriter {
 public:
  OtlpWriter(const Catalog& catalog, otlp::Request& request)
      : catalog_(catalog),
        request_(request),
        dictionary_(*request.mutable_dictionary()),
        locations_by_frame_(catalog.frames.size()),
        stacks_by_id_(catalog.stacks.size()) {
    otlp::Link& none = *dictionary_.add_links();
    none.set_trace_id(std::string(16, '\0'));
    none.set_span_id(std::string(8, '\0'));
  }

  void write(std::span<const Row> rows, const OtlpHeader& header) {
    std::map<OtlpAttributes, Samples> resources;
    std::map<RowKey, std::pair<Samples*, std::vector<int>>> label_sets;
    for (const Row& row : rows) {
      RowKey labels = row.key();
      labels.stack = kNone;
      auto& [samples, attributes] = label_sets[labels];
      if (samples == nullptr) {
        const OtlpAttributes place = container_attributes(catalog_, catalog_.threads[row.thread]);
        samples = &resources[place];
        attributes = sample_attributes(labels, place.empty());
      }
      (*samples)[attributes][stack(row.stack)] += row.weight.value;
    }
    for (const auto& [place, samples] : resources) add_resource(place, samples, header);
  }

 private:
  using Samples = std::map<std::vector<int>, std::map<int, std::int64_t>>;  // by attributes, stack

  void add_resource(const OtlpAttributes& place, const Samples& samples, const OtlpHeader& header) {
    otlp::ResourceProfiles& resource = *request_.add_resources();
    for (const OtlpAttributes& some : {host_attributes(header.host), place}) {
      for (const auto& [key, value] : some) {
        if (value.empty()) continue;
        otlp::KeyValue& attribute = *resource.mutable_resource()->add_attributes();
        attribute.set_key(std::string(key));
        attribute.mutable_value()->set_text(value);
      }
    }
    otlp::ScopeProfiles& scope = *resource.add_scopes();
    scope.mutable_scope()->set_name("kheat");
    scope.mutable_scope()->set_version(version());

    otlp::Profile& profile = *scope.add_profiles();
    profile.mutable_measure()->set_name_text(strings_.index_of("cpu"));
    profile.mutable_measure()->set_unit_text(strings_.index_of("nanoseconds"));
    *profile.mutable_period_measure() = profile.measure();
    profile.set_period(header.frequency > 0 ? kSecond.count() / header.frequency : 1);
    profile.set_start_unix_ns(ns_of(header.range.from));
    profile.set_duration_ns((header.range.to - header.range.from).count());
    for (const auto& [attributes, values] : samples) {
      for (const auto& [stack, value] : values) {
        otlp::Sample& sample = *profile.add_samples();
        sample.set_stack(stack);
        sample.mutable_attributes()->Add(attributes.begin(), attributes.end());
        sample.add_values(value);
      }
    }
    // Half of the id is from all that the profile says, and half from whose it is and when.
    const std::hash<std::string> hash;
    const std::array<std::uint64_t, 2> id{
        hash(profile.SerializeAsString()),
        mix_into(hash(resource.resource().SerializeAsString()), profile.start_unix_ns())};
    profile.set_id(id.data(), sizeof id);
  }

  std::vector<int> sample_attributes(const RowKey& key, bool on_host) {
    const Thread& thread = catalog_.threads[key.thread];
    const Work& work = catalog_.works[key.work];
    std::vector<int> indexes;
    const auto add = [&](std::string_view name, std::string_view value) {
      if (!value.empty()) indexes.push_back(attribute(name, value));
    };
    add("process.title", catalog_.labels[thread.process_name]);
    if (on_host) add("kheat.cgroup", catalog_.labels[thread.cgroup]);
    add("kheat.context", name_of(key.context));
    add("kheat.module", catalog_.images[key.charged].name);
    add("kheat.builtin", catalog_.images[work.builtin].name);
    if (work.subsystem != Subsystem::unknown) add("kheat.subsystem", name_of(work.subsystem));
    add("kheat.syscall", catalog_.labels[work.entry]);
    return indexes;
  }

  int attribute(std::string_view key, std::string_view value) {
    otlp::Attribute entry;
    entry.set_key_text(strings_.index_of(std::string(key)));
    entry.mutable_value()->set_text(std::string(value));
    return attributes_.index_of(std::move(entry));
  }

  int stack(StackId id) {
    if (stacks_by_id_[id] != 0) return stacks_by_id_[id];
    otlp::Stack entry;
    for (StackId at = id; at != kNone; at = catalog_.stacks[at].caller) {
      entry.add_locations(location(catalog_.stacks[at].frame));
    }
    return stacks_by_id_[id] = stacks_.index_of(std::move(entry));
  }

  int location(FrameId id) {
    if (locations_by_frame_[id] != 0) return locations_by_frame_[id];
    const Frame& frame = catalog_.frames[id];
    const Function& code = catalog_.functions[frame.function];
    otlp::Function function;
    function.set_name_text(strings_.index_of(catalog_.display_name(frame.function)));
    function.set_file_text(strings_.index_of(catalog_.labels[code.file]));
    if (code.language != Language::native) {
      function.set_first_line(static_cast<std::int64_t>(code.offset));
    }
    otlp::Location entry;
    entry.set_mapping(mapping(catalog_.images[code.image]));
    otlp::Line& line = *entry.add_lines();
    line.set_function(functions_.index_of(std::move(function)));
    line.set_line(frame.line);
    if (const auto type = frame_type_of(code, catalog_.images[code.image]); !type.empty()) {
      entry.add_attributes(attribute("profile.frame.type", type));
    }
    return locations_by_frame_[id] = locations_.index_of(std::move(entry));
  }

  int mapping(const Image& image) {
    otlp::Mapping entry;
    entry.set_file_text(strings_.index_of(image.path.empty() ? image.name : image.path));
    // A BPF program has a tag in that place.
    if (!image.build_id.empty() && image.kind != ImageKind::bpf) {
      entry.add_attributes(attribute("process.executable.build_id.gnu", image.build_id));
    }
    return mappings_.index_of(std::move(entry));
  }

  const Catalog& catalog_;
  otlp::Request& request_;
  otlp::Dictionary& dictionary_;
  OtlpTable<std::string> strings_{dictionary_.mutable_strings()};
  OtlpTable<otlp::Attribute> attributes_{dictionary_.mutable_attributes()};
  OtlpTable<otlp::Mapping> mappings_{dictionary_.mutable_mappings()};
  OtlpTable<otlp::Function> functions_{dictionary_.mutable_functions()};
  OtlpTable<otlp::Location> locations_{dictionary_.mutable_locations()};
  OtlpTable<otlp::Stack> stacks_{dictionary_.mutable_stacks()};
  std::vector<int> locations_by_frame_;
  std::vector<int> stacks_by_id_;
};

}  // namespace

OtlpBody encode_otlp(StoreProfile& profile, const OtlpHeader& header) {
  otlp::Request request;
  profile.encode([&](const Catalog& catalog, std::span<const Row> rows) {
    request = {};
    OtlpWriter(catalog, request).write(rows, header);
    return request.ByteSizeLong();
  });
  OtlpBody body;
  GzipFile file(body.gzipped);
  file.write(request);
  body.plain_bytes = file.close();
  return body;
}

}  // namespace kheat
