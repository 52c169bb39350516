# Makes PAGE from FRAME with SCDOC. In the frame, @HELP@ is PROGRAM's --help, and @COMMANDS@ is the
# help of each command that this lists.
function(literal_help variable)
  execute_process(COMMAND ${PROGRAM} ${ARGN} --help OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\\" "\\\\" text "${text}")
  set(${variable} "```\n${text}```" PARENT_SCOPE)
endfunction()

literal_help(HELP)
string(REGEX MATCH "\nCommands:(\n  [^\n]*)*" listed "${HELP}")
string(REGEX MATCHALL "\n  [a-z]+" commands "${listed}")
foreach(command IN LISTS commands)
  string(STRIP "${command}" command)
  literal_help(text ${command})
  string(APPEND COMMANDS "## ${command}\n\n${text}\n\n")
endforeach()

configure_file(${FRAME} ${PAGE}.scd @ONLY)
execute_process(COMMAND ${SCDOC} INPUT_FILE ${PAGE}.scd OUTPUT_FILE ${PAGE} COMMAND_ERROR_IS_FATAL ANY)
