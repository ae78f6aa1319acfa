from titra.cli import main

main()
