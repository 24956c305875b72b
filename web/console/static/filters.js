// A form[data-auto] filters a list as it is changed. Its times are local, and travel in UTC.
const forms = [...document.querySelectorAll("form[data-auto]")];

function local(moment) {
  const time = new Date(moment);
  return new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, 16);
}

for (const form of forms) {
  const times = [...form.querySelectorAll("[data-moment]")];
  for (const field of times) field.defaultValue = field.dataset.moment && local(field.dataset.moment);
  form.addEventListener("formdata", ({ formData }) => {
    for (const field of times.filter((one) => one.value)) {
      formData.set(field.name, field.value === field.defaultValue ? field.dataset.moment : new Date(field.value).toISOString());
    }
  });
  form.addEventListener("change", () => form.submit());
}

// Back brings the fields as they were left, over the list as it was before that.
addEventListener("pageshow", ({ persisted }) => persisted && forms.forEach((form) => form.reset()));
