// What a person has put in a form's field, as against what the server gave it.
const isTick = (field) => field.type === "checkbox" || field.type === "radio";

export const valueOf = (field) => (isTick(field) ? field.checked : field.value);

export function givenValue(field) {
  if (field instanceof HTMLSelectElement) return ([...field.options].find((one) => one.defaultSelected) ?? field.options[0])?.value ?? "";
  return isTick(field) ? field.defaultChecked : field.defaultValue;
}

export const isEdited = (field) => valueOf(field) !== givenValue(field);

export function setValue(field, value) {
  field[isTick(field) ? "checked" : "value"] = value;
}

export function setGiven(field, value) {
  if (field instanceof HTMLSelectElement) for (const option of field.options) option.defaultSelected = option.value === value;
  else field[isTick(field) ? "defaultChecked" : "defaultValue"] = value;
}

export const copyValue = (from, to) => setValue(to, valueOf(from));
