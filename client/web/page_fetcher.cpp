#include "client/web/page_fetcher.h"

#include <poll.h>

#include "client/cli/invocation.h"
#include "kheat/v1/profile.pb.h"

namespace kheat {
namespace {

constexpr int kMillisecondsToNoticeCancel = 20;

}  // namespace

PageFetcher::PageFetcher(Invocation& invocation)
    : invocation_(invocation), thread_([this] { run(); }) {}

PageFetcher::~PageFetcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

std::function<void()> PageFetcher::fetch(v1::PageRequest request, HttpResponse response,
                                         HttpReply reply) {
  const auto job = std::make_shared<Job>();
  job->request = std::move(request);
  job->response = std::move(response);
  job->reply = std::move(reply);
  const std::lock_guard lock(mutex_);
  jobs_.push_back(job);
  changed_.notify_one();
  return [this, job] {
    const std::lock_guard cancelling(mutex_);
    job->cancelled = true;
    std::erase(jobs_, job);
  };
}

void PageFetcher::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    const std::shared_ptr<Job> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    answer(*job);
    lock.lock();
    if (!job->cancelled && !stopping_) job->reply(std::move(job->response));
  }
}

void PageFetcher::answer(Job& job) {
  try {
    job.response.body = ask(job);
  } catch (const UsageError& error) {
    job.response = {400, error.describe()};
  } catch (const Disconnected& error) {
    invocation_.disconnect();
    job.response = {502, error.describe()};
  } catch (const Error& error) {
    job.response = {500, error.describe()};
  } catch (const std::exception& error) {
    job.response = {500, Error("kheat web cannot answer", error.what()).describe()};
  }
}

std::string PageFetcher::ask(const Job& job) {
  // The service may have been restarted since the last request.
  pollfd closed{.fd = invocation_.connection().descriptor(), .events = POLLRDHUP};
  if (poll(&closed, 1, 0) > 0) invocation_.disconnect();
  Connection& connection = invocation_.connection();
  connection.send(job.request);
  v1::ExportAnswer answer;
  for (Connection::Progress progress{};
       (progress = connection.receive(answer)) != Connection::Progress::ended;) {
    if (job.cancelled || stopping_) connection.cancel();
    pollfd readable{.fd = connection.descriptor(), .events = POLLIN};
    if (progress == Connection::Progress::waiting) poll(&readable, 1, kMillisecondsToNoticeCancel);
  }
  return std::move(*answer.mutable_content());
}

}  // namespace kheat
