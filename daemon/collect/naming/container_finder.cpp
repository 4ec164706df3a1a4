#include "daemon/collect/naming/container_finder.h"

#include <pthread.h>

#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "daemon/base/log.h"

namespace kheat {
namespace {

constexpr std::size_t kMostOpenQuestions = 1024;

}  // namespace

struct ContainerFinder::Shared {
  struct Question {
    std::uint64_t key;
    std::string cgroup;
    std::uint32_t pid;
  };

  ContainerName answer(const Question& question) const {
    try {
      return find(question.cgroup, question.pid);
    } catch (const std::exception& error) {
      log::debug("cannot name the container of {}: {}", question.cgroup, error.what());
      return {};
    }
  }

  void answer_all() {
    ::pthread_setname_np(::pthread_self(), "containers");
    std::unique_lock lock(mutex);
    while (!questions.empty()) {
      const Question question = std::move(questions.front());
      questions.pop_front();
      lock.unlock();
      ContainerName name = answer(question);
      lock.lock();
      answers.emplace_back(question.key, std::move(name));
    }
    running = false;
  }

  Find find;
  std::mutex mutex;  // guards what follows, and is never held over a look-up
  std::deque<Question> questions;
  std::vector<std::pair<std::uint64_t, ContainerName>> answers;
  bool running = false;
};

ContainerFinder::ContainerFinder(Find find) : shared_(std::make_shared<Shared>()) {
  shared_->find = std::move(find);
}

bool ContainerFinder::ask(std::uint64_t key, std::string cgroup, std::uint32_t pid, MonoTime now) {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->questions.size() >= kMostOpenQuestions) return false;
  if (!shared_->running) {
    try {
      std::thread([shared = shared_] { shared->answer_all(); }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    shared_->running = true;
    busy_since_ = now;
  }
  shared_->questions.push_back({key, std::move(cgroup), pid});
  return true;
}

std::vector<std::pair<std::uint64_t, ContainerName>> ContainerFinder::take_answers() {
  const std::lock_guard lock(shared_->mutex);
  return std::exchange(shared_->answers, {});
}

std::optional<MonoTime> ContainerFinder::busy_since() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->running ? std::optional(busy_since_) : std::nullopt;
}

}  // namespace kheat
