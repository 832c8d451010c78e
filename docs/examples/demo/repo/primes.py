def is_prime(n):
    raise NotImplementedError
