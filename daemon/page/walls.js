// The picture of walls and floor: fetched when the map changes, and tinted in the page's colours.

const WALL = 0;
const FLOOR = 254;

export const channels = (hex) => {
  const digits = hex.length === 4 ? hex.replace(/\w/g, "$&$&") : hex;
  return [1, 3, 5].map((at) => parseInt(digits.slice(at, at + 2), 16));
};

export class Walls {
  /** {canvas, x, y, width, height}, in metres, or null. */
  picture = null;
  #reply = null;
  #asking = false;
  #outdated = false;

  constructor(link, colours, changed) {
    Object.assign(this, { link, colours, changed });
    for (const topic of ["snapshot", "map"]) link.on(topic, () => this.#fetch());
  }

  async tint() {
    const { cell, x, y, png } = this.#reply ?? {};
    if (!png) {
      this.picture = null;
      return;
    }
    const image = Object.assign(new Image(), { src: `data:image/png;base64,${png}` });
    await image.decode();
    const { width, height } = image;
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    const context = canvas.getContext("2d");
    context.drawImage(image, 0, 0);
    const pixels = context.getImageData(0, 0, width, height);
    const words = new Uint32Array(pixels.data.buffer);
    const packed = (hex) => new Uint32Array(Uint8Array.of(...channels(hex), 255).buffer)[0];
    const [wall, floor] = [packed(this.colours.wall), packed(this.colours.floor)];
    for (let index = 0; index < words.length; index++) {
      const grey = pixels.data[4 * index];
      // Browsers that resist fingerprinting read pixels back slightly changed.
      words[index] = grey < WALL + 20 ? wall : grey > FLOOR - 20 ? floor : 0;
    }
    context.putImageData(pixels, 0, 0);
    this.picture = { canvas, x, y, width: width * cell, height: height * cell };
    this.changed();
  }

  async #fetch() {
    this.#outdated = true;
    if (this.#asking) return;
    this.#asking = true;
    while (this.#outdated && this.link.online) {
      this.#outdated = false;
      try {
        const reply = await this.link.ask("walls");
        const same = ["png", "x", "y"].every((field) => reply[field] === this.#reply?.[field]);
        this.#reply = reply;
        if (!same) await this.tint();
      } catch (error) {
        this.#outdated ||= error.code === "busy";
      }
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
    this.#asking = false;
  }
}
