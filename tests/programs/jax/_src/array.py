class ArrayImpl:
    pass
