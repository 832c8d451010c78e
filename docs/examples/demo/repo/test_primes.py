from primes import divisors


def test_a_prime_has_two_divisors():
    assert len(divisors(13)) == 2


def test_sum_of_divisors():
    assert sum(divisors(12)) == 28
