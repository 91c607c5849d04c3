"""How much of its time training waits for data (`stats`), and the warning if that is much (`starvation`)."""
