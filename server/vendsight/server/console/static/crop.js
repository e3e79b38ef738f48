// A crop with its boxes, in the frame's own pixels, on which a box can be dragged anew.

const SVG = "http://www.w3.org/2000/svg";

function shape(name, [x1, y1, x2, y2], className = "") {
  const node = document.createElementNS(SVG, name);
  const values = { x: x1, y: y1, width: x2 - x1, height: y2 - y1, class: className };
  for (const [key, value] of Object.entries(values)) node.setAttribute(key, value);
  return node;
}

// `marks` are {box, className, text}. `onDrag` gets a box, and `onTap` a point.
export function drawCrop(sample, marks, onDrag, onTap) {
  const [left, top, right, bottom] = sample.crop;
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `${left} ${top} ${right - left} ${bottom - top}`);
  const image = shape("image", sample.crop);
  image.setAttribute("href", `/samples/${sample.number}.jpg`);
  image.setAttribute("preserveAspectRatio", "none");
  svg.append(image);
  for (const { box, className, text } of marks) {
    svg.append(shape("rect", box, className));
    if (!text) continue;
    const size = Math.max(right - left, bottom - top) / 42;
    const label = shape("text", [box[0] + size / 3, box[1] + size, 0, 0]);
    label.setAttribute("font-size", size);
    label.textContent = text;
    svg.append(label);
  }

  const at = (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    return [Math.min(Math.max(point.x, left), right), Math.min(Math.max(point.y, top), bottom)];
  };
  svg.onpointerdown = (down) => {
    const [x, y] = at(down);
    let band = null;
    let box = null;
    svg.setPointerCapture(down.pointerId);
    svg.onpointermove = (move) => {
      if (Math.min(Math.abs(move.clientX - down.clientX), Math.abs(move.clientY - down.clientY)) < 8) return;
      const [u, v] = at(move);
      box = [Math.min(x, u), Math.min(y, v), Math.max(x, u), Math.max(y, v)];
      band?.remove();
      svg.append((band = shape("rect", box, "checked")));
    };
    svg.onpointerup = svg.onpointercancel = (end) => {
      svg.onpointermove = svg.onpointerup = svg.onpointercancel = null;
      band?.remove();
      if (end.type === "pointercancel") return;
      if (box && box[2] > box[0] && box[3] > box[1]) onDrag(box);
      else onTap([x, y]);
    };
  };
  return svg;
}
