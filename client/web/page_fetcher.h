#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "http/message.h"
#include "kheat/v1/page.pb.h"

namespace kheat {

class Invocation;

// Asks the daemon for the parts of pages, on a thread of its own, which alone uses the invocation
// from then on. It asks for one at a time, so any number of browsers cost the host one query.
class PageFetcher {
 public:
  explicit PageFetcher(Invocation& invocation);
  ~PageFetcher();

  // Replies with `response` and the daemon's answer as its body, or else with the error. Returns a
  // function that cancels the request, in the daemon too.
  std::function<void()> fetch(v1::PageRequest request, HttpResponse response, HttpReply reply);

 private:
  struct Job {
    v1::PageRequest request;
    HttpResponse response;
    HttpReply reply;
    std::atomic<bool> cancelled = false;
  };

  void run();
  void answer(Job& job);
  std::string ask(const Job& job);

  Invocation& invocation_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Job>> jobs_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace kheat
