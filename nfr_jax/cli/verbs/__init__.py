"""What each verb does. `cli/usage.py` lists them with their flags."""
