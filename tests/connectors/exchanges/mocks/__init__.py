"""Exchanges on loopback. Their messages have the shapes of recorded feeds and of the exchanges' docs."""
