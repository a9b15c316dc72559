// A real PyTorch looks these up before it reports that memory ran out. It calls none of them.

enum {
    NOT_SUPPORTED = 801
};

#define UNSUPPORTED(name)                                                                                    \
    int name(void)                                                                                           \
    {                                                                                                        \
        return NOT_SUPPORTED;                                                                                \
    }

UNSUPPORTED(cuGetErrorString)
UNSUPPORTED(cuMemExportToShareableHandle)
UNSUPPORTED(cuMemGetAllocationGranularity)
UNSUPPORTED(cuMemImportFromShareableHandle)
UNSUPPORTED(cuMulticastAddDevice)
UNSUPPORTED(cuMulticastBindMem)
UNSUPPORTED(cuMulticastCreate)
