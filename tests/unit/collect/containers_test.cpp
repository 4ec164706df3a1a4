#include <fmt/format.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/stat.h>

#include <filesystem>
#include <future>

#include "daemon/collect/naming/container_finder.h"
#include "daemon/model/cgroup_paths.h"
#include "tests/unit/kernel/fake_root.h"

namespace kheat {
namespace {

class ContainerFiles : public testing::Test {
 protected:
  // "CONTAINER POD".
  std::string found(const std::string& cgroup, std::uint32_t pid = 0) const {
    EXPECT_TRUE(may_have_container_name(cgroup)) << cgroup;
    const ContainerName name = find_container_name(root.path(), cgroup, pid);
    return name.container + ' ' + name.pod;
  }

  FakeRoot root;
  const std::string id = "0123456789ab" + std::string(52, 'f');
  const std::string other_id = std::string(64, 'e');
  const std::string uid = "1b2c3d4e-0000-4111-8222-333344445555";
  const std::string pod_slice =
      "/kubepods.slice/kubepods-burstable.slice/"
      "kubepods-burstable-pod1b2c3d4e_0000_4111_8222_333344445555.slice";
  const std::string docker_cgroup = "/system.slice/docker-" + id + ".scope";
  const std::string docker_file = "/var/lib/docker/containers/" + id + "/config.v2.json";
};

TEST_F(ContainerFiles, APathAloneGivesANameOrAShortId) {
  const std::vector<std::pair<std::string, std::string>> places{
      {docker_cgroup + "/init.scope", "docker:0123456789ab "},
      {pod_slice + "/crio-" + id + ".scope", "crio:0123456789ab pod:1b2c3d4e"},
      {"/kubepods/pod" + uid + "/" + id, "container:0123456789ab pod:1b2c3d4e"},
      {"/kubepods/burstable/pod" + std::string(32, 'a'), " pod:aaaaaaaa"},
      {"/system.slice/containerd.service/" + pod_slice.substr(pod_slice.rfind('/') + 1) +
           ":cri-containerd:" + id,
       "containerd:0123456789ab pod:1b2c3d4e"},
      {"/machine.slice/machine-libpod_pod_" + other_id + ".slice/libpod-" + id + ".scope",
       "podman:0123456789ab podman:eeeeeeeeeeee"},
      {"/libpod_parent/" + other_id + "/libpod-" + id, "podman:0123456789ab podman:eeeeeeeeeeee"},
      {"/lxc.payload.web" + docker_cgroup, "web "},
      {R"(/machine.slice/machine-my\x2dbox.scope/payload)", "my-box "},
      {"/machine.slice/systemd-nspawn@web.service/payload", "web "},
      {R"(/machine.slice/machine-qemu\x2d3\x2ddb.scope/vcpu0)", " "},
      {"/machine.slice/build-box.scope/payload", "build-box "},
      {"/system.slice/podman.service", " "},
      {"/podcast/podcafe", " "}};
  for (const auto& [path, expected] : places) {
    const ContainerPlace place = place_of_cgroup(path);
    EXPECT_EQ(place.container + ' ' + place.pod, expected) << path;
  }
  EXPECT_FALSE(may_have_container_name("/system.slice/cron.service"));
}

TEST_F(ContainerFiles, TheKubeletNamesContainersOfAnyRuntimeAndTheirPods) {
  root.write("/var/log/pods/shop_web-0_" + uid + "/nginx/0.log", "");
  root.write("/var/log/containers/db-0_shop_postgres-" + other_id + ".log", "");
  const std::string cgroup = pod_slice + "/cri-containerd-" + id + ".scope";
  EXPECT_EQ(found(cgroup), " shop/web-0");
  EXPECT_EQ(found(pod_slice), " shop/web-0");
  root.write("/var/log/containers/web-0_shop_side-car-" + id + ".log", "");
  EXPECT_EQ(found(cgroup), "side-car shop/web-0");
}

TEST_F(ContainerFiles, ContainerdsAnnotationsNameContainersAndSandboxes) {
  const std::string file =
      "/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/" + id + "/config.json";
  const auto with = [&](std::string_view annotation) {
    root.write(file, fmt::format(R"({{"linux": {{"a": [[{{"b": 1}}]]}}, "annotations": {{{},
        "io.kubernetes.cri.sandbox-name": "web-0", "io.kubernetes.cri.sandbox-namespace": "shop"}}}})",
                                 annotation));
    return found("/kubepods/pod" + uid + "/" + id);
  };
  EXPECT_EQ(with(R"("io.kubernetes.cri.container-name": "nginx")"), "nginx shop/web-0");
  EXPECT_EQ(with(R"("io.kubernetes.cri.container-type": "sandbox")"), "POD shop/web-0");
  root.write(file, R"({"annotations": {"nerdctl/name": "cache"}})");
  EXPECT_EQ(found("/default/" + id), "cache ");
  EXPECT_EQ(found("/batch/low"), " ");
}

TEST_F(ContainerFiles, CriOsListNamesContainerAndPod) {
  root.write("/var/lib/containers/storage/overlay-containers/volatile-containers.json",
             fmt::format(R"([{{"id": "{}", "names": ["other"]}}, 7,
                             {{"id": "{}", "names": ["k8s_nginx_web-0_shop_{}_2"]}}])",
                         other_id, id, uid));
  EXPECT_EQ(found(pod_slice + "/crio-" + id + ".scope"), "nginx shop/web-0");
}

TEST_F(ContainerFiles, OnlyItsOwnConmonNamesAUsersContainer) {
  const std::string cgroup = "/user.slice/user-1000.slice/libpod-" + id + ".scope/container";
  root.write("/proc/30/stat", "30 (a) R 1 (b) S 20 30 30");
  root.write("/proc/20/stat", "20 (conmon) S 1 20 20");
  const auto under = [&](const std::string& served) {
    root.write("/proc/20/cmdline", fmt::format("conmon{0}-c{0}{1}{0}-n{0}mine{0}", '\0', served));
    return found(cgroup, 30);
  };
  EXPECT_EQ(under(id), "mine ");
  EXPECT_EQ(under(other_id), " ");
}

TEST_F(ContainerFiles, FilesAndNamesThatNoRuntimeWouldLeaveArePassedOver) {
  const std::string good = R"({"Name": "/web"})";
  for (const std::string& text :
       {std::string(R"({"Name": "/a\u001b[2J"})"), std::string(R"({"Name": 7})"),
        good.substr(0, 12), R"({"Name": "/)" + std::string(254, 'a') + "\"}",
        std::string(100'000, '['), good + std::string(2U << 20U, ' ')}) {
    root.write(docker_file, text);
    EXPECT_EQ(found(docker_cgroup), " ") << text.substr(0, 30);
  }
  root.write(docker_file, good);
  EXPECT_EQ(found(docker_cgroup), "web ");
  const std::string file = root.path() + docker_file;
  ASSERT_EQ(::chmod(file.c_str(), 0666), 0);
  EXPECT_EQ(found(docker_cgroup), " ");
  root.write("/elsewhere", good);
  std::filesystem::remove(file);
  std::filesystem::create_symlink(root.path() + "/elsewhere", file);
  EXPECT_EQ(found(docker_cgroup), " ");
  std::filesystem::remove(file);
  ASSERT_EQ(::mkfifo(file.c_str(), 0600), 0);
  EXPECT_EQ(found(docker_cgroup), " ");
}

RC_GTEST_PROP(CgroupPaths, AnyPathGivesOnlyIdsThatAreSafeInAFileName, ()) {
  const auto pieces = *rc::gen::container<std::vector<std::string>>(rc::gen::oneOf(
      rc::gen::arbitrary<std::string>(),
      rc::gen::element<std::string>("/", "pod", "-", ":", ".slice", ".scope", "machine-", "\\x2",
                                    "libpod_pod_", "lxc.payload.", std::string(32, 'a'))));
  std::string path;
  for (const std::string& piece : pieces) path += piece;
  const ContainerPlace place = place_of_cgroup(path);
  RC_ASSERT((place.container_id + place.pod_id).find_first_not_of("0123456789abcdef-") ==
            std::string::npos);
  RC_ASSERT(place.container_id.empty() || !place.container.empty());
}

TEST(ContainerFinder, AHungLookUpHoldsUpNeitherQuestionsNorTheEnd) {
  std::promise<void> release;
  {
    ContainerFinder finder(
        [hung = release.get_future().share()](const std::string&, std::uint32_t) {
          hung.wait();
          return ContainerName{"web"};
        });
    EXPECT_FALSE(finder.busy_since());
    std::uint64_t asked = 0;
    while (asked < 2000 && finder.ask(asked, "/a/b", 1, MonoTime(1s + Nanos(asked)))) ++asked;
    EXPECT_LE(asked, 1025);
    EXPECT_EQ(finder.busy_since(), MonoTime(1s));
    EXPECT_TRUE(finder.take_answers().empty());
  }
  release.set_value();
}

}  // namespace
}  // namespace kheat
