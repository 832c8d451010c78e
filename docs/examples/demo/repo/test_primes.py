from primes import is_prime


def test_primes_below_twenty():
    assert [n for n in range(20) if is_prime(n)] == [2, 3, 5, 7, 11, 13, 17, 19]
