// The choice of model.
import { fetchModelNames } from "./api.js";
import { announce, byId } from "./controls.js";
import { apiKey } from "./problem.js";
import { node, patch } from "./tree.js";

const select = byId("model");
let offered = null; // Until the server has said.
let wanted = "";
let isBinding = false;

const isOffered = (name) => offered?.includes(name);

export const chosenModel = () =>
  (isBinding || !offered || isOffered(wanted) ? wanted : (offered[0] ?? ""));

/** A binding choice holds even if the model is gone, so that no other answers in its place. */
export function chooseModel(name, binding) {
  [wanted, isBinding] = [name, binding];
  show();
}

export async function refreshModels() {
  offered = await fetchModelNames(apiKey());
  show();
}

/** The chosen model, if the server has it. */
export async function requireModel() {
  if (!isOffered(chosenModel())) await refreshModels();
  if (isOffered(chosenModel())) return chosenModel();
  throw new Error(offered.length ? "Choose a model first." : "There is no model to answer.");
}

function show() {
  const name = chosenModel();
  const isGone = Boolean(name && offered && !isOffered(name));
  const option = (value, label = value) => node("option", [label], { value });
  const options = (offered ?? []).map((name) => option(name));
  if (isGone) options.unshift(option(name, `${name} (gone)`));
  if (!options.length) options.push(option(name, name || "No model"));
  patch(select, options);
  select.value = select.title = name;
  byId("no-models").hidden = offered?.length !== 0;
  const advice = `The server no longer has this chat's model, ${name}. Choose another to go on.`;
  announce(byId("model-notice"), isGone ? advice : "");
}

select.addEventListener("change", () => chooseModel(select.value, isBinding));
// The user may be back from pulling one. If this fails, the next message will say why.
addEventListener("focus", () => refreshModels().catch(() => {}));
