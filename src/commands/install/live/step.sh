#!/bin/sh
# The tool of the trial in `pauseless doctor --live`. Each call prints filler to be summarised, and
# the fifth waits until the summary is ready, so that the swap falls in the middle of the loop.
echo >>steps
step=$(($(wc -l <steps)))
if [ "$step" -lt 5 ]; then
    awk -v step="$step" 'BEGIN { for (n = 1; n <= 220; n++) print "Shelf " step " row " n " holds plain boxes and needs no attention." }'
elif [ "$step" -eq 5 ]; then
    : >waiting
    while [ -e waiting ]; do sleep 1; done
else
    echo "That was the last step."
    exit
fi
echo "Run the script again."
