from ._program import become_program

become_program()
