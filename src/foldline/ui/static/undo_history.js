// Undo and redo stacks.

export class UndoHistory {
  #undoStack = [];
  #redoStack = [];

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  /** Record the completed `edit`, an object with asynchronous `undo` and `redo` functions. */
  recordEdit(edit) {
    this.#undoStack.push(edit);
    this.#redoStack = [];
  }

  /** Undo the last edit. If that throws, the edit stays on its stack. */
  async undo() {
    if (!this.canUndo) return;
    await this.#undoStack.at(-1).undo();
    this.#redoStack.push(this.#undoStack.pop());
  }

  async redo() {
    if (!this.canRedo) return;
    await this.#redoStack.at(-1).redo();
    this.#undoStack.push(this.#redoStack.pop());
  }

  clear() {
    this.#undoStack = [];
    this.#redoStack = [];
  }
}
