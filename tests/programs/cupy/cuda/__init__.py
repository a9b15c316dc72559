def get_allocator():
    return None
