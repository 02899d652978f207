// The library's functions for a caller that has parsed its JSON already, as the server has. They
// throw an Error, which names the field at fault.
#pragma once

#include <lacuna/lacuna.hpp>

#include "engine/chat/request_fields.h"

namespace lacuna {

/// Model::prepare_chat.
PreparedChat prepare_chat(const Model& model, const JsonField& request, size_t context);

/// Model::form_from_schema, or Model::form_from_grammar.
Form compile_form(const Model& model, const ConstraintField& constraint);

}  // namespace lacuna
