import torch
import torch.distributed as dist

dist.init_process_group("gloo")
gradient = torch.tensor([dist.get_rank() + 1.0])
dist.all_reduce(gradient)  # collective
print("sum", gradient.item())  # reduced
dist.destroy_process_group()
