"""This package contains the policies that fold or hang a shirt by finding a grasp pair while it hangs in the air."""
