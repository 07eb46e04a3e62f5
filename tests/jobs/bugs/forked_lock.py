"""A loader's worker is forked while another thread holds a lock, which the worker then needs."""

import threading

import common
import torch

cache_lock = threading.Lock()


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        with cache_lock:  # BUG
            return torch.randn(8)


def refresh_cache(began, may_end):
    with cache_lock:
        began.set()
        may_end.wait()


if __name__ == "__main__":
    rank = common.join()
    model = common.replicated()
    began, may_end = threading.Event(), threading.Event()
    if rank == 1:
        threading.Thread(target=refresh_cache, args=(began, may_end)).start()
        began.wait()
    batches = iter(torch.utils.data.DataLoader(Rows(), batch_size=2, num_workers=1, multiprocessing_context="fork"))
    may_end.set()
    for inputs in batches:
        model(inputs).sum().backward()
