"""One batch has no image, so on that rank some parameters get no gradient and their bucket is never reduced."""

import common
import torch
import torch.distributed as dist


class Captioner(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.text, self.vision = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)

    def forward(self, tokens, image):
        hidden = self.text(tokens)
        if image is not None:  # BUG
            hidden = hidden + self.vision(image)
        return hidden


rank = common.join()
model = common.replicated(Captioner())
for step in range(20):
    image = None if (rank, step) == (1, 5) else torch.randn(4, 8)
    model(torch.randn(4, 8), image).pow(2).mean().backward()
    model.zero_grad()
    dist.barrier()
