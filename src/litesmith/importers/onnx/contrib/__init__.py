"""Imports the ops of the domain com.microsoft, and the QLinear ops, as several standard ones."""
