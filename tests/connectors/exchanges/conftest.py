from tests.isolation import is_isolated

# What imports ccxt runs only where no exchange can be reached. test_isolated.py makes such a place.
collect_ignore = ["test_isolated.py" if is_isolated() else "isolated"]
