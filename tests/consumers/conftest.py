collect_ignore = ["on_freqtrade.py"]  # it runs only when named, in an environment that has freqtrade
