from seqpress.cli import main

main()
