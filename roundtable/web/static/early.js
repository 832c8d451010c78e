// What must happen before the page is drawn: finishing a sign-in, holding back forms, and choosing the theme.
{
  const secret = document.querySelector("meta[name=page-secret]");
  if (secret) {
    localStorage.setItem("secret", secret.content);
    secret.remove();
    history.replaceState(null, "", location.pathname);
  }
  addEventListener("submit", (event) => event.target.dataset.action && event.preventDefault()); // see actions.js
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}
