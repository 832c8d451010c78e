def divisors(n):
    raise NotImplementedError
