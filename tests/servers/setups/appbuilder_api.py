"""A Flask-AppBuilder list of shops, open to all. Usage: appbuilder_api.py PORT ROWS"""

import sys
from pathlib import Path

from flask import Flask
from flask_appbuilder import AppBuilder, Model, ModelRestApi
from flask_appbuilder.models.sqla.base import SQLA
from flask_appbuilder.models.sqla.interface import SQLAInterface
from sqlalchemy import Column, Integer, String


class Shop(Model):
    __tablename__ = "shop"
    id = Column(Integer, primary_key=True)
    name = Column(String(50))


class ShopApi(ModelRestApi):
    resource_name = "shop"
    datamodel = SQLAInterface(Shop)
    list_columns = ["id", "name"]
    base_order = ("id", "asc")


port, rows = (int(argument) for argument in sys.argv[1:])
app = Flask(__name__)
app.config.update(SECRET_KEY="only-for-this-test", SQLALCHEMY_DATABASE_URI=f"sqlite:///{Path.cwd() / 'shops.db'}")
database = SQLA(app)
with app.app_context():
    builder = AppBuilder(app, database.session)
    Model.metadata.create_all(database.engine)
    builder.add_api(ShopApi)
    may_read = builder.sm.find_permission_view_menu("can_get", "ShopApi")
    builder.sm.add_permission_role(builder.sm.get_public_role(), may_read)
    database.session.add_all(Shop(id=number, name=f"row {number}") for number in range(1, rows + 1))
    database.session.commit()
app.run("127.0.0.1", port)
