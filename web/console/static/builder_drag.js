// Dragging a step: by its box with a mouse, and by its Move handle with a finger, which must still be able to scroll.
const LEAST_PX = 6;
const REACH_PX = 70;
const EDGE_PX = 50;

function nearest(drawing, { clientX: x, clientY: y }) {
  const distance = (slot) => {
    const { left, right, top, bottom } = slot.getBoundingClientRect();
    return Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom));
  };
  const slots = [...drawing.querySelectorAll(".slot:enabled")].filter((slot) => slot.checkVisibility() && distance(slot) < REACH_PX);
  return slots.sort((one, other) => distance(one) - distance(other))[0];
}

export function dragging(drawing, pickUp, drop) {
  drawing.addEventListener("pointerdown", (down) => {
    const grip = down.target.closest(down.pointerType === "mouse" ? ".step > .box, [data-do=move]" : "[data-do=move]");
    if (!grip || down.button) return;
    const over = new AbortController();
    const on = (type, does) => addEventListener(type, does, { signal: over.signal });
    let moving, slot;
    const aim = (next) => {
      slot?.classList.remove("aimed");
      (slot = next)?.classList.add("aimed");
    };
    on("pointermove", (event) => {
      if (!moving && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < LEAST_PX) return;
      if (!moving) {
        drawing.classList.add("dragging");
        pickUp(grip.closest(".step"));
      }
      moving = true;
      scrollBy(0, event.clientY < EDGE_PX ? -20 : event.clientY > innerHeight - EDGE_PX ? 20 : 0);
      aim(nearest(drawing, event));
    });
    const end = (target) => {
      over.abort();
      aim(null);
      drawing.classList.remove("dragging");
      if (!moving) return;
      // Letting go is not a click on what lies there.
      addEventListener("click", (click) => click.stopPropagation(), { capture: true, once: true, signal: AbortSignal.timeout(50) });
      drop(target);
    };
    on("pointerup", () => end(slot));
    on("pointercancel", () => end(null));
    on("keydown", ({ key }) => key === "Escape" && end(null));
  });
}
