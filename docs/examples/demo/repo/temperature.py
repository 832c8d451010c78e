def celsius_to_fahrenheit(celsius):
    raise NotImplementedError
