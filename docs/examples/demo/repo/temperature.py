def celsius_to_fahrenheit(celsius):
    return 0
