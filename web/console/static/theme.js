// Runs before the first paint, so a dark page never flashes white.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
