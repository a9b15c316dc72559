import torch


class Parameter(torch.Tensor):
    def __init__(self, rows, columns):
        super().__init__(rows, columns)
        self.trained = True


class Module:
    def __init__(self, **members):
        self._parameters, self._buffers, self._modules = {}, {}, {}
        for name, member in members.items():
            kinds = {Parameter: self._parameters, torch.Tensor: self._buffers}
            kinds.get(type(member), self._modules)[name] = member

    def __getattr__(self, name):
        return {**self._parameters, **self._buffers, **self._modules}[name]

    def __call__(self, *args):
        return self.forward(*args)
