"""The fork server, and what makes its ranks behave as new Pythons would."""
