"""What every layer uses: settings, tasks, files, compiled loops and random numbers."""
