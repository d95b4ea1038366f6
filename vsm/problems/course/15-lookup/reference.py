def reference(table, k):
    return table[k]
