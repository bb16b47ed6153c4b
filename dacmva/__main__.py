from dacmva.cli import main

main()
