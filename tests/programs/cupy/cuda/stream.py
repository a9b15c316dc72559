import types


def get_current_stream(device_id):
    return types.SimpleNamespace(ptr=0)
