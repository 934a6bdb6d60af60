# Requests that must keep reaching the right skill. Add one whenever an agent chose wrongly:
#
# - {request: "The words that the user typed", skill: the_right_skill}
