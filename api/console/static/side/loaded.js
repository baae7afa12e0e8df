// Something that is fetched for as long as it is on show.

export class Loaded {
  data = null;
  fault = null;
  onChange = null;
  #wanted = {};

  /** Loads if either has changed. Data stays on show through a new version, but not a new subject. */
  want(subject, version, load) {
    if (subject === this.#wanted.subject && version === this.#wanted.version) return;
    if (subject !== this.#wanted.subject) this.data = this.fault = null;
    const wanted = (this.#wanted = { subject, version });
    const settle = (outcome) => {
      if (wanted !== this.#wanted) return;
      Object.assign(this, outcome);
      this.onChange();
    };
    load().then(
      (data) => settle({ data, fault: null }),
      (fault) => settle({ fault }),
    );
  }

  expire() {
    this.#wanted = { subject: this.#wanted.subject };
    this.onChange();
  }
}
