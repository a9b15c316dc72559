import torch


class Optimizer:
    def __init__(self, parameters):
        self.param_groups, self.state = [{"params": parameters}], {}

    def step(self):
        for parameter in self.param_groups[0]["params"]:
            if parameter not in self.state:
                self.state[parameter] = {"exp_avg": torch.Tensor(*parameter.shape)}
            torch.Tensor(7, 7)
