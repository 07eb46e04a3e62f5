// Does what a collective does around its kernel, with torch's own functions: count, record, enqueue.
// Built with -fno-access-control against the wheel's headers.

#include <ATen/cuda/CUDAGraph.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#include <torch/version.h>

extern "C" void enqueue(c10d::ProcessGroupNCCL* group, int type, const char* title, bool finishes) {
  auto op = static_cast<c10d::OpType>(type);
  bool p2p = c10d::isP2POp(op);
  ++(p2p ? group->seqP2P_ : group->seqCollective_);
  ++group->op_id_;
  at::Device device(at::kCUDA, 0);
  std::vector<at::Tensor> tensors{at::empty({6, 7}, at::kHalf)};
#if TORCH_VERSION_MINOR < 6
  auto work = group->initWork(device, group->getRank(), op, title, tensors, tensors, true);
  at::cuda::CUDAGraph::inc_pending_event_queries();
#else
  auto work = group->initWork(device, group->getRank(), op, p2p, title, tensors, tensors, true);
#endif
  work->ncclComm_.reset(new c10d::NCCLComm, [](c10d::NCCLComm*) {});  // its destructor is not exported
  work->opTimeout_ = std::chrono::hours(1);
  work->ncclEndEvent_->is_created_ = !finishes;  // an event that was never made counts as done
  group->workEnqueue(work);
}
