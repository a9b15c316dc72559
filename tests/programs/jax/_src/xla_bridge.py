from jaxlib import xla_client

_backends = {}


def backend(**options):
    return _backends.setdefault("cuda", xla_client.make_c_api_client("cuda", options, None))
