def reference(k):
    return k
