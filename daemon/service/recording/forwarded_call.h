#pragma once

#include <utility>

#include "daemon/server/call.h"

namespace kheat {

// Passes everything on to another call, and keeps that one open. A subclass changes one answer.
class ForwardedCall : public Call {
 public:
  explicit ForwardedCall(CallPtr call) : call_(std::move(call)) {}

  const Peer& peer() const override { return call_->peer(); }
  bool cancelled() const override { return call_->cancelled(); }
  void send(const google::protobuf::Message& answer) override { call_->send(answer); }
  void send_gap(WallTime from, WallTime to) override { call_->send_gap(from, to); }
  bool backed_up() const override { return call_->backed_up(); }
  void when_drained(std::function<void()> work) override { call_->when_drained(std::move(work)); }
  void when_finished(std::function<void()> work) override { call_->when_finished(std::move(work)); }
  void fail(const Error& error) override { call_->fail(error); }
  const void* client() const override { return call_->client(); }

 protected:
  const CallPtr& forwarded_to() const { return call_; }

 private:
  CallPtr call_;
};

}  // namespace kheat
