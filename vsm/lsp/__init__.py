"""Editor support: the language server, and the colours that it shares with Pygments."""
